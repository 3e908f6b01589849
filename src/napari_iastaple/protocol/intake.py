"""Entering workers' answers in the ledger, so that nothing counts twice."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from napari_iastaple.model.crowd import Task
from napari_iastaple.protocol.ledger import Ledger


@dataclass(frozen=True)
class Intake:
    ledger: Ledger


def take_in(ledger: Ledger, tasks: Iterable[Task]) -> Intake:
    return Intake(replace(ledger, answers=(*ledger.answers, *tasks)))
