"""A real scheduler and workers on loopback. In each job, one worker is killed after the first results."""

import os
import signal
from pathlib import Path

import dask
import distributed
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pipeline
from pipeline.base.errors import WorkerError
from pipeline.base.messages import Progress
from pipeline.base.parallel import parallel_map
from tests.builders import TINY, files_in

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="there is no SIGKILL")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        # By default, the cluster drops a killed worker for good unless it is back within 15 s.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        # Otherwise a piece of work would be given up after it had seen three of these killings.
        cluster.scheduler.allowed_failures = 10
        yield client


class Killer(Progress):
    def __init__(self, client, task):
        client.wait_for_workers(2, timeout=120)
        self.task, self.victim = task, min(client.run(os.getpid).values())

    def advance(self, task, done, total, detail=""):
        if task == self.task and self.victim and 0 < done < total:
            os.kill(self.victim, signal.SIGKILL)
            self.victim = None


JOBS = {
    "Computing features": lambda s, out, progress: pipeline.prepare(s["corpus"], out, progress=progress),
    "Aligning": lambda s, out, progress: s["model"].align_corpus(s["corpus"], out, progress=progress),
    "Transcribing": lambda s, out, progress: s["model"].transcribe_files(s["corpus"], out, progress=progress),
}


@pytest.mark.parametrize("task", JOBS)
def test_files_from_a_cluster_are_those_made_here(client, tiny_corpus, tiny_run, tmp_path, monkeypatch, task):
    monkeypatch.chdir(tmp_path)
    samples = {"corpus": os.path.relpath(tiny_corpus), "model": pipeline.load(tiny_run)}
    JOBS[task](samples, "here", Progress())
    with pipeline.cluster(client.scheduler.address):
        JOBS[task](samples, "there", killer := Killer(client, task))
    assert killer.victim is None
    assert files_in(Path("there")) == files_in(Path("here"))


def test_word_folds_on_a_cluster_score_as_they_do_here(client, tiny_digits):
    with pipeline.cluster(client.scheduler.address):
        scores = pipeline.evaluate_words(tiny_digits, progress=(killer := Killer(client, "Folds")))
    assert killer.victim is None
    assert scores == pipeline.evaluate_words(tiny_digits)


def test_a_study_on_a_cluster_has_each_run_once(client, tiny_digits, tmp_path):
    settings = {"optimizers": ["adamw", "sgd"], "seeds": 2, "tries": 1, "epochs": 10}
    with pipeline.cluster(client.scheduler.address):
        there = pipeline.compare(
            tiny_digits, tmp_path / "there", progress=(killer := Killer(client, "Runs")), **settings
        )
    assert killer.victim is None
    assert len(list(tmp_path.glob("there/runs/*"))) == 16
    assert there.pairs == pipeline.compare(tiny_digits, tmp_path / "here", **settings).pairs


def test_the_command_sends_its_work_to_the_scheduler(phonepipe, client, tiny_corpus, tmp_path):
    with distributed.get_task_stream(client) as stream:
        shown = phonepipe("prepare", tiny_corpus, "-o", tmp_path / "store", "--scheduler", client.scheduler.address)
    assert "48 utterances" in shown.out
    assert stream.data


def test_posteriors_and_words_from_a_scheduler_are_those_made_here(client, tiny_digits, tmp_path):
    clip = min(tiny_digits.rglob("*.wav"))

    def results(folder, **where):
        posteriors = np.load(pipeline.posteriors(clip, folder / "posteriors", **where).results[clip.stem])
        model = pipeline.train_words(tiny_digits, folder / "words", epochs=1, copies=0, **where)
        ((_, (_, confidence)),) = pipeline.recognize_words(clip, model, **where).words
        return np.append(posteriors, confidence)

    with distributed.get_task_stream(client) as stream:
        there = results(tmp_path / "there", scheduler=client.scheduler.address)
    assert len(stream.data) >= 3
    assert_allclose(there, results(tmp_path / "here"), atol=1e-5)


def test_a_scheduler_that_does_not_answer_is_named(phonepipe, tiny_corpus, tmp_path, free_port, monkeypatch):
    monkeypatch.setattr("pipeline.base.parallel._CONNECT_SECONDS", 0.3)
    address = f"tcp://127.0.0.1:{free_port}"
    assert (
        f"answers at {address}" in phonepipe("prepare", tiny_corpus, "-o", tmp_path / "s", "--scheduler", address).err
    )


def test_a_worker_with_other_code_is_refused(client, tiny_corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.base.dask_backend._code_digest", lambda: "that of another commit")
    client.wait_for_workers(2, timeout=120)
    with pipeline.cluster(client.scheduler.address), pytest.raises(WorkerError, match="another version"):
        pipeline.prepare(tiny_corpus, tmp_path / "store")
    assert not (tmp_path / "store").exists()


def test_work_that_kills_its_workers_is_given_up(client, monkeypatch):
    client.wait_for_workers(2, timeout=120)
    monkeypatch.setattr(client.cluster.scheduler, "allowed_failures", 0)
    with pipeline.cluster(client.scheduler.address), pytest.raises(WorkerError, match="killed several"):
        list(parallel_map(os._exit, [1], portable=True))


def test_a_model_scores_the_same_on_the_cluster(client, tiny_model, tiny_store):
    there, here = (pipeline.score(tiny_model, tiny_store.path, scheduler=at) for at in (client.scheduler.address, None))
    assert (there.utterances, there.boundaries) == (here.utterances, here.boundaries)
    assert there.cross_entropy == pytest.approx(here.cross_entropy)


def test_folds_are_trained_on_the_cluster(client, tiny_corpus, tmp_path):
    scores = pipeline.run(tiny_corpus, tmp_path, folds=2, scheduler=client.scheduler.address, **TINY).scores
    assert (scores.held_out, len(scores.speakers), len(scores.utterances)) == (True, 6, 48)
