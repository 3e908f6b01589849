"""The import summary, and the phrases that messages about annotations share."""

from collections.abc import Sequence

from napari_iastaple.crowd import Crowd, Note, Task
from napari_iastaple.errors import count, some_of

EXAMPLES = 5


def summarise(crowd: Crowd, examples: int | None = EXAMPLES) -> str:
    """What was kept, repaired and dropped, as plain text with some places for each reason."""
    parts = [count(len(crowd.workers), "worker"), count(len(crowd.tasks), "task")]
    lines = [f"Read {', '.join(parts)} and {count(crowd.polygon_count, 'polygon')}"]
    lines[0] += f" on {len(crowd.images):,} images." if len(crowd.images) > 1 else "."
    return "\n".join([*lines, *_note_lines(crowd.notes, examples)])


def explain_nothing_read(paths: Sequence[object], notes: Sequence[Note]) -> str:
    dropped = [note for note in notes if note.outcome == "dropped"]
    heading = f"There are no outlines or masks in {some_of(paths)}."
    return "\n".join([heading, *_note_lines(dropped, 2)[:12]])


def describe_task(task: Task) -> str:
    return f"worker {task.worker}, task {task.name}"


def _note_lines(notes: Sequence[Note], examples: int | None) -> list[str]:
    lines = []
    for outcome in ("kept", "repaired", "dropped"):
        by_reason: dict[str, list[Note]] = {}
        for note in notes:
            if note.outcome == outcome:
                by_reason.setdefault(note.reason, []).append(note)
        for reason, group in by_reason.items():
            lines.append(f"{outcome.capitalize()} {len(group):,}: {reason}")
            shown = group[:examples]
            lines += [f"    {', '.join(filter(None, (n.source, n.place)))}" for n in shown]
            if len(shown) < len(group):
                lines.append(f"    and {len(group) - len(shown):,} more")
    # A name from a file must not steer the terminal.
    return ["".join(c if c.isprintable() else " " for c in line) for line in lines]
