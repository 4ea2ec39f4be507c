"""A whole job: ingest, hold-out, fit, report and commit."""

import pyarrow.parquet as pq

import sparsedist as sd
from benchmarks.frameworks.files import FIELD_NAMES, HASH_BITS, features_of
from sparsedist.jobs.loading import load_job
from sparsedist.jobs.running import run_job


def mixture(source, folder, **settings):
    _train({"kind": "table"}, source, folder, type="gaussian_mixture", **settings)
    return lambda test: sd.load(f"{folder}/model").score_samples(features_of(pq.read_table(test)))


def completion(source, folder, **settings):
    _train({"kind": "ratings"}, source, folder, type="soft_impute", **settings)
    return lambda test: _apply("predict", test, folder)["prediction"].to_numpy()


def clicks(source, folder):
    return _logistic({"categorical": FIELD_NAMES}, source, folder, hash_bits=HASH_BITS)


def numbers(source, folder):
    return _logistic({"numeric": ["features"]}, source, folder)


def _logistic(columns, source, folder, **options):
    ingest = {"kind": "table", "columns": {"label": "label", **columns}, **options}
    _train(ingest, source, folder, type="sparse_linear_classifier")
    return lambda test: _apply("score", test, folder)["score"].to_numpy()


def _train(ingest, source, folder, **model):
    ingest = ingest | {"source": source, "output": f"{folder}/data"}
    run_job(load_job({"ingest": ingest, "train": {"model": model, "output": f"{folder}/model"}}))


def _apply(action, test, folder):
    places = {"input": test, "model": f"{folder}/model", "output": f"{folder}/result.parquet"}
    run_job(load_job({"apply": {"action": action, **places}}))
    return pq.read_table(places["output"])
