"""How far a job has come, and what it takes, in words."""

from napari_iastaple.crowdsourcing.folder import JobFolder
from napari_iastaple.crowdsourcing.passes import tasks_in_a_pass, uncovered_area, wanted_area
from napari_iastaple.crowdsourcing.sharing import SECONDS_A_CELL, minutes_for
from napari_iastaple.errors import count
from napari_iastaple.model.parameters import TARGET_KINDS


def describe_cost(job: JobFolder) -> str:
    """Each worker's time for the latest round; or on a platform, the price."""
    rules, requests = job.rules, job.requests
    if job.setup.people:
        lines = [f"At {SECONDS_A_CELL} s an outline, this round takes:"]
        for name in job.setup.people:
            own = [request for request in requests if request.worker == name]
            work = f"{count(len(own), 'tile')}, about {count(minutes_for(own), 'minute')}"
            lines.append(f"{name}: {work if own else 'nothing to do'}")
        return "\n".join(lines)

    def bill(tasks: int) -> str:
        return f"{count(tasks, 'task')}, {tasks * rules.price:,.2f}."

    total = sum(len(ledger.requests) for ledger in job.ledgers)
    if rules.mode == "passes":
        expected = rules.passes * sum(map(tasks_in_a_pass, job.ledgers))
        whole = f"The whole job: roughly {bill(max(total, expected))}"
    else:
        whole = f"All rounds so far: {bill(total)}"
    hourly = rules.price * 3600 / (rules.cells_per_task * SECONDS_A_CELL)
    return (
        f"This round: {bill(len(requests))}\n{whole}\n"
        f"A task pays {rules.price:.2f}. At {SECONDS_A_CELL} s a cell that is {hourly:.2f} an "
        f"hour, and the round takes up to {minutes_for(requests):,} min."
    )


def describe_rules(job: JobFolder) -> str:
    """The sizes of the cells and tiles, for the user to check."""
    rules = job.rules
    advice = "A tile should show 5 to 9 cells across."
    if rules.whole_tiles:
        copies = min(rules.copies, len(job.setup.people))
        advice = f"Each place goes to {count(copies, 'worker')}."
    size = f"Cells are taken to be {rules.cell_width:.0f} px wide"
    if not TARGET_KINDS[job.setup.target].packed:
        size = f"Objects are taken to lie {rules.cell_width:.0f} px apart"
    return (
        f"{count(len(job.ledgers), 'image')}. {size}, and tiles are {rules.tile_size} px with an "
        f"overlap of {rules.overlap}. {advice}"
    )


def describe_round(job: JobFolder) -> str:
    """Where the latest round was written, and what to do with it."""
    advice = "Its README.txt says how to put the tasks on each platform."
    if job.setup.people:
        advice = "Send each worker their page, and import the answers files that come back."
    return f"Wrote {job.round_path(job.round_number)}. {advice}"


def describe_waiting(job: JobFolder) -> str:
    """How many answers the latest round lacks."""
    return f"Round {job.round_number} lacks {len(job.waiting)} of {len(job.requests)} answers."


def describe_state(job: JobFolder) -> str:
    """The round, the pass, how much is covered, and who has answered."""
    rules, requests, waiting = job.rules, job.requests, set(job.waiting)
    wanted = sum(wanted_area(ledger).sum() for ledger in job.ledgers)
    covered = 1 - sum(uncovered_area(ledger).sum() for ledger in job.ledgers) / max(wanted, 1)
    number = min(job.ledgers[index].rounds[-1].pass_number or 0 for index in job.latest)
    stage, scope = f"pass {number} of {rules.passes}", "in this pass"
    if not number:
        stage, scope = "suspect cells", "so far"
    elif rules.whole_tiles:
        stage, scope = "whole tiles", "so far"
    elif rules.mode == "doubt":
        stage = "before asking for suspect cells"
    lines = [
        f"Round {job.round_number} ({stage}): {len(requests) - len(waiting)} of {len(requests)} "
        "tasks answered.",
        f"Covered {scope}: {covered:.0%}. Outlines: {job.crowd.polygon_count:,}. "
        f"Workers: {len(job.crowd.workers):,}.",
    ]
    for name in job.setup.people:
        if own := {request for request in requests if request.worker == name}:
            lines.append(f"{name}: {len(own - waiting)} of {count(len(own), 'tile')} finished")
    return "\n".join(lines)
