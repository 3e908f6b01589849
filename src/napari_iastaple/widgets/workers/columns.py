"""The columns of the worker table."""

import numpy as np
import pandas as pd

from napari_iastaple.evaluation.scores import leading_score
from napari_iastaple.model.crowd import Exclusions
from napari_iastaple.model.job import Job
from napari_iastaple.plugin.styles import GRAY, ORANGE
from napari_iastaple.widgets.common.table import Column

RANK = Column(
    "rank",
    "Rank",
    "1 is the best. Ranks follow the accuracy for packed cells, and the overlap for objects.",
    "{:.0f}",
)
_WORKER = Column("worker", "Worker")
ACCURACY = Column(
    "accuracy",
    "Accuracy",
    "The paper's score: the share of the pixels they marked that agree with the fused result.",
    "{:.1%}",
)
_OVERLAP = Column(
    "overlap",
    "Overlap",
    "How well their outlines fit the fused objects (mean IoU), from 0 to 1. In a whole mask, each "
    "missed object counts as 0. The empty background earns nothing.",
    "{:.2f}",
)
COMPLETENESS = Column(
    "completeness", "Complete", "The share of the objects in view that they outlined.", "{:.0%}"
)
FLAG = Column("flag", "Why flagged", "The reason to look at their work.", most_width=1200)
OBJECT_SCORE = Column(
    "object_score",
    "Objects",
    "How well their objects overlap the fused ones (F1), from 0 to 1. Unlike accuracy, it gives no "
    "credit for the empty background.",
    "{:.2f}",
)

STATUS = Column("status", "Status", "Flagged for a look, or excluded by you.", widest="excluded")
OUTLINE_COUNT = Column("polygons", "Outlines", "How many outlines they drew.", "{:,.0f}")
_TIME = Column("seconds_per_outline", "Time", "Their time for an outline.", "{:.1f} s")
TRUE_RANK = Column("true_rank", "True rank", "Their rank against the reference.", "{:.0f}")

WORKER_COLUMNS = (
    RANK,
    _WORKER,
    STATUS,
    _OVERLAP,
    COMPLETENESS,
    ACCURACY,
    Column(
        "margin",
        "±",
        "The accuracy lies within this distance of the figure shown, with about 95% confidence. "
        "It is wide for a worker with few tasks.",
        "{:.1%}",
    ),
    Column(
        "membrane_score",
        "Membrane",
        "How well their lines overlap the fused membranes (F1), from 0 to 1. Unlike accuracy, it "
        "gives no credit for the easy insides of cells.",
        "{:.2f}",
    ),
    OBJECT_SCORE,
    Column(
        "missed",
        "Missed",
        "The share of the membrane, or of the objects, that they left out: 1 less the sensitivity.",
        "{:.1%}",
    ),
    Column(
        "false",
        "False",
        "The share of all else that they marked as membrane or object: 1 less the specificity.",
        "{:.1%}",
    ),
    Column("cells_matched", "Matched", "The share of their outlines that fit a cell.", "{:.0%}"),
    Column("tasks", "Tasks", format="{:.0f}"),
    OUTLINE_COUNT,
    _TIME,
    Column("true_overlap", "True overlap", "Their overlap with the reference.", "{:.2f}"),
    Column("true_accuracy", "True accuracy", "Their accuracy against the reference.", "{:.1%}"),
    TRUE_RANK,
    FLAG,
)


def leading_column(scores: pd.DataFrame) -> Column:
    """The score by which the workers are ranked."""
    return _OVERLAP if leading_score(scores) == _OVERLAP.name else ACCURACY


def main_columns(workers: pd.DataFrame) -> tuple[Column, ...]:
    """The few columns that fit the dock."""
    extra = next((each for each in (TRUE_RANK, _TIME) if each.name in workers), OUTLINE_COUNT)
    return RANK, _WORKER, leading_column(workers), extra, STATUS


def for_target(scores: pd.DataFrame, job: Job) -> pd.DataFrame:
    """Objects have no membrane, so that score goes by another name."""
    objects = any(work.result and not work.result.parameters.kind.packed for work in job.images)
    return scores.rename(columns={"membrane_score": OBJECT_SCORE.name}) if objects else scores


def decorate(workers: pd.DataFrame, exclusions: Exclusions) -> pd.DataFrame:
    """Add the columns that exist only for the eye."""
    excluded = workers.worker.isin(exclusions.workers)
    flag = workers.get("flag", pd.Series("", workers.index)).fillna("")
    workers = workers.assign(
        flag=flag,
        status=np.select([excluded, flag != ""], ["excluded", "flagged"], ""),
        colour=np.select([excluded, flag != ""], [GRAY, ORANGE], ""),
    )
    if "accuracy" not in workers:
        return workers
    return workers.assign(
        margin=workers.accuracy - workers.accuracy_low,
        missed=1 - workers.sensitivity,
        false=1 - workers.specificity,
    )
