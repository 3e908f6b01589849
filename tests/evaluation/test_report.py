import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from napari_iastaple import Project, __version__, fuse, score
from napari_iastaple.errors import NotFusedError
from napari_iastaple.model.crowd import Crowd, Exclusions
from napari_iastaple.model.job import ArrayImage, ImageWork, Job
from napari_iastaple.project.storage.project_file import save_project
from napari_iastaple.reports.report import write_report

NAMES = ["<i>left out", "=1+1", "<b>", "007", '"><script>document.title="x"</script>', "Zoë & co"]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.texts, self.tags, self.addresses = [], [], []
        self.feed(source)
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts += [data.strip()] if data.strip() else []

    def after(self, text):
        return self.texts[self.texts.index(text) + 1]


@pytest.fixture(scope="module")
def fused(sample):
    names = dict(zip(sample.crowd.workers, NAMES, strict=False))
    tasks = (
        replace(task, worker=names[task.worker], name=f"secret-{task.name}")
        for task in sample.crowd.tasks
    )
    crowd, exclusions = Crowd(tuple(tasks)), Exclusions(frozenset([NAMES[0]]))
    return crowd, exclusions, fuse(sample.image, crowd.without(exclusions), method="staple", seed=7)


@pytest.fixture
def job(sample, fused):
    crowd, exclusions, result = fused
    image = ArrayImage("<i>wing", sample.image)
    work = ImageWork(image, result, result.cells.copy(), reference=sample.reference)
    return Job([work], crowd, exclusions)


@pytest.fixture
def page_of(tmp_path):
    def write(job, **options):
        write_report(job, tmp_path / "page.html", **options)
        return Page((tmp_path / "page.html").read_text(encoding="utf-8"))

    return write


def test_the_page_holds_scores_ranking_examples_and_methods(job, page_of, sample):
    page, result = page_of(job), job.images[0].result
    assert page.after("Sparse Jaccard") == f"{score(result, sample.reference).jaccard_sparse:.4f}"
    table = page.texts[page.texts.index("True rank") :]
    assert [text for text in table if text in NAMES] == [
        *result.workers.worker,
        *job.exclusions.workers,
    ]
    assert page.after("Worst") == result.workers.worker.iloc[-1]
    assert page.tags.count("polygon") > 20
    for fact in f"napari-iastaple {__version__}, using STAPLE", "seed 7", "arXiv:1702.06461":
        assert fact in page.text
    assert len(page.addresses) > 2
    assert all(address.startswith("data:image/") for address in page.addresses)


def test_pseudonyms_keep_the_messages_of_a_result_without_workers(sample, page_of):
    result = fuse(sample.image, draft=sample.reference)
    result = replace(result, messages=("The image is very dark.",))
    job = Job([ImageWork(ArrayImage("wing", sample.image), result, result.cells.copy())])
    assert "The image is very dark." in page_of(job, pseudonyms=True).text


def test_names_stay_text(job, page_of):
    page = page_of(job)
    assert {*job.crowd.workers, "<i>wing"} <= set(page.texts)
    assert not {"b", "i", "script"} & set(page.tags)


def test_a_browser_shows_the_names_as_text(job, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("needs Chromium")
    write_report(job, tmp_path / "page.html")
    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    line = [browser, *options, f"--user-data-dir={tmp_path}", (tmp_path / "page.html").as_uri()]
    page = Page(subprocess.run(line, capture_output=True, timeout=120, check=True).stdout.decode())
    assert page.texts[0] == "Fusion report: <i>wing"
    assert set(job.crowd.workers) <= set(page.texts)
    assert not {"b", "i", "script"} & set(page.tags)


def test_pseudonyms_hide_workers_and_their_tasks(job, page_of):
    work = job.images[0]
    work.result = replace(work.result, messages=("Zoë & co drew little.", "The image is dark."))
    assert "Zoë & co drew little." in page_of(job).texts
    page = page_of(job, pseudonyms=True)
    assert not set(NAMES) & set(page.texts)
    assert "secret" not in page.text
    assert "Zoë" not in page.text
    assert {"Worker 1", f"Worker {len(job.crowd.workers)}", "The image is dark."} <= set(page.texts)


def test_the_page_follows_corrections(job, page_of, sample):
    assert page_of(job).after("F1 (Dice)") != "1.0000"
    job.images[0].cells[:] = sample.reference
    page = page_of(job)
    assert page.after("F1 (Dice)") == "1.0000"
    assert "manual check or correction" in page.text


def test_several_images_of_which_one_is_not_fused(job, page_of, sample):
    first = job.images[0]
    colour = ArrayImage("second", np.dstack([sample.image] * 3))
    job.images += [
        replace(first, image=colour, reference=None),
        ImageWork(replace(colour, name="3")),
    ]
    tasks = (
        replace(task, image=name) for name in ("<i>wing", "second") for task in job.crowd.tasks
    )
    job.crowd = Crowd(tuple(tasks))
    page = page_of(job)
    assert (page.tags.count("img"), page.texts.count("Sparse Jaccard")) == (3, 1)
    assert "Not fused: 3." in page.text


def test_nothing_is_written_before_a_fusion(job, tmp_path):
    job.images[0].result = None
    with pytest.raises(NotFusedError, match="Nothing has been fused"):
        write_report(job, tmp_path / "page.html")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("target", ["cells", "objects"])
def test_the_command_reads_the_folder_of_fuse(iastaple, target):
    iastaple(f"fuse image.tif crowd.csv --method vote --target {target} --out out")
    assert iastaple("report out").exit_code == 0
    assert "No reference was given" in Path("report.html").read_text(encoding="utf-8")
    refused = iastaple("report out --reference reference.tif")
    assert (refused.exit_code, "--overwrite" in refused.stderr) == (1, True)
    assert iastaple("report out --reference reference.tif --overwrite").exit_code == 0
    expected = score("out/cells.tif", "reference.tif", target=target).jaccard_sparse
    page = Page(Path("report.html").read_text(encoding="utf-8"))
    assert page.after("Sparse Jaccard") == f"{expected:.4f}"


def test_the_command_reads_a_project_and_never_replaces_it(iastaple, job):
    save_project(job, Path("work.iastaple"))
    assert iastaple("report work.iastaple --out work.iastaple --overwrite").exit_code == 1
    assert iastaple("report work.iastaple --pseudonyms --out new/page.html").exit_code == 0
    assert "Worker 1" in Page(Path("new/page.html").read_text(encoding="utf-8")).texts


def test_the_page_leads_with_counts_and_objects_and_not_with_pixel_accuracy(page_of):
    masks = np.zeros((3, 200, 200), bool)
    for mask, objects in zip(masks, (2, 4, 6), strict=True):
        for at in range(objects):
            mask[10:16, 10 + 30 * at : 16 + 30 * at] = True
    project = Project(masks.mean(axis=0), masks, method="vote", target="objects")
    project.fuse(progress=False)
    page = page_of(project.job)
    lead = " ".join(page.text[: page.text.index("Agreement between workers")].split())
    assert "3 workers counted 2 to 6 objects." in lead
    assert f"{np.mean([4 / 6, 4 / 8, 8 / 10]):.0%} of their objects match" in lead
    assert "0.99" not in page.text
    project.exclude("worker_0", "worker_1")
    project.fuse(progress=False)
    assert "only Worker 1 has annotated" in page_of(project.job, pseudonyms=True).text
