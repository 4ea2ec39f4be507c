import datetime as dt

import pytest

from sparsedist.errors import InputError
from sparsedist.jobs.loading import load_job

TEXT = """
train:
  input: data/{date}.zarr
  model: {type: gaussian_mixture, n_components: 3, tol: 1e-4}
  output: model
apply: {action: predict, output: labels.zarr}
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "job.yaml").write_text(TEXT)
    return tmp_path / "job.yaml"


def test_sections_take_their_defaults_from_the_one_before(file):
    job = load_job(file, date="2026-03-01")
    assert (job.apply.input, job.apply.model) == ("data/2026-03-01.zarr", "model")
    assert job.train.build()[0].get_params().items() >= {"tol": 1e-4, "random_state": 0}.items()


@pytest.mark.parametrize(
    "overrides", [{"train.model.tol": 0.5}, {"train": {"model": {"tol": 0.5}}}]
)
def test_an_override_leaves_its_neighbours_alone(file, overrides):
    [model] = load_job(file, overrides).train.build()
    assert (model.tol, model.n_components) == (0.5, 3)


def test_the_date_is_taken_in_the_jobs_time_zone(file):
    scheduled = dt.datetime(2026, 3, 1, 23, 30, tzinfo=dt.UTC)
    assert "2026-03-02" in load_job(file, {"timezone": "Asia/Tokyo"}, scheduled).train.input


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_job(file, encoding):
    expected = load_job(file)
    file.write_text(TEXT, encoding=encoding, newline="\r\n")
    assert load_job(file) == expected


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"trian.input": "x"}, "trian: unknown key"),
        (
            {"train.model.n_component": 2},
            "train.model: gaussian_mixture has no .* mean n_components",
        ),
        ({"train.model": "npe"}, "train.model: must be a mapping"),
        ({"apply.output": "out/{date:%Y}.zarr"}, "holds {date:%Y}, but only {date}"),
        ({"train.output": "$HOME/model"}, r"holds \$HOME, but only"),
        ({"train.model.n_components": "many"}, "n_components='many'"),
        ({"train.model.type": "gmm"}, "unknown model type 'gmm'"),
        ({"train.options.x": 1}, "train.options.x: unknown key"),
        ({"train.input": None}, "train.input is missing"),
        ({"train.output.deeper": 1}, "cannot set train.output.deeper"),
        ({"train.model": [{"type": "gaussian_mixture"}] * 2}, "can only end a chain"),
        ({"ingest.kind": "xml"}, "kind must be one of"),
        ({"cluster": {"address": "tcp://127.0.0.1:1", "n_workers": 2}}, "no sizes"),
        ({"cluster.memory_limit": "plenty"}, "cluster"),
        ({"train.input": "s3://key:hunter2@bucket/x"}, r"s3://\*\*\*@bucket/x holds a password"),
    ],
)
def test_mistakes_are_named(file, overrides, cause):
    with pytest.raises(InputError, match=cause):
        load_job(file, overrides)


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must be a mapping"),
        ("train: {\n", "line 2"),
        ("train:\n\tinput: x", "line 2: .* Indent with spaces"),
        ("train:\n  input: {date}.zarr", "starts with { in quotes"),
        ("train: {input: data/{date}.zarr}", "holds {date} in quotes"),
        ("ingest:\n  source: *.csv", r"starts with \* in quotes"),
        (TEXT + "train: {}\n", "duplicate key"),
        ("train: !!python/object/apply:os.getcwd []", "constructor"),
        pytest.param("#" * 2**20 + TEXT, "limit of 1 MiB", id="large"),
        pytest.param(ALIASES, "expands to over", id="aliases"),
        pytest.param(ALIASES.replace("[x]", "[]"), "expands to over", id="empty aliases"),
    ],
)
def test_broken_files_are_named(file, text, cause):
    file.write_text(text)
    with pytest.raises(InputError, match=cause):
        load_job(file)


def test_an_impossible_date_is_one_message(file):
    file.write_text(TEXT.replace("output: model", "output: 2026-13-45"))
    with pytest.raises(InputError, match="impossible date"):
        load_job(file)
