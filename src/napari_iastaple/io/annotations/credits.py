"""Who drew a shape, where a file that is otherwise credited by its path says so."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from napari_iastaple.io.annotations.reading import Reading
from napari_iastaple.io.tables import tidy_name

_FIELDS = ("annotator", "annotatedby", "rater", "worker", "author", "creator", "createdby", "user")
_NESTED = ("attributes", "metadata", "extra")


def names_author(field: str) -> bool:
    word = "".join(filter(str.isalpha, field.casefold()))
    return word.removesuffix("id").removesuffix("name") in _FIELDS


def author_in(*records: Any) -> str:
    """The first that one of the records names, in a field of its own or among its attributes."""
    for record in filter(lambda each: isinstance(each, dict), records):
        for fields in (record, *(record[k] for k in _NESTED if isinstance(record.get(k), dict))):
            for field, value in fields.items():
                if names_author(field) and (name := person(value)):
                    return name
    return ""


def person(value: Any) -> str:
    """A name, a number, or the record of an account."""
    if isinstance(value, dict):
        value = next(filter(None, map(value.get, ("email", "username", "name", "id"))), None)
    return tidy_name(value) if type(value) in (str, int, float) else ""


def credit_stated_authors(readings: Iterable[Reading], pattern: str | None) -> None:
    """Put the names that the files state in place of those that their paths gave.

    A file of one author keeps the name from a pattern. So do all files if they state the same one
    author for the same image, since that is a shared account.
    """
    stating = [each for each in readings if each.authors]
    images = Counter(image for each in stating for image in {task.image for task in each.tasks})
    everyone = {name for each in stating for name in each.authors}
    shared = len(everyone) == 1 and max(images.values(), default=0) > 1
    for reading in stating:
        if len(reading.authors) > 1 or not (pattern or shared):
            reading.keep("", "workers are named in the file")
            reading.tasks = [
                replace(task, worker=dict(task.ids).get("user_id", task.worker))
                for task in reading.tasks
            ]
