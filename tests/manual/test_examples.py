"""The examples run, and so does the code in the README and the docs."""

import re
import runpy

import pytest

from support import ROOT, data_file, run_python

EXAMPLES = ROOT / "examples"
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]


def run(*arguments, cwd, check=True):
    return run_python(*arguments, cwd=cwd, check=check, MPLBACKEND="agg", PYTHONUTF8="1")


@pytest.mark.parametrize(
    "name",
    [
        "quickstart",
        "error_bars",
        "maps",
        "kernel_pca",
        "svr",
        "families",
        "effects",
        "outputs",
        "hougen_watson",
        "co2",
    ],
)
def test_an_example_draws_its_picture(name, tmp_path):
    run(EXAMPLES / f"{name}.py", cwd=tmp_path)
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_forces_teach_more_than_energies(tmp_path):
    printed = run(EXAMPLES / "force_field.py", cwd=tmp_path).stdout
    without, with_forces = map(float, re.findall(r"(\d+) meV", printed))
    assert with_forces < without / 2


def test_hougen_watson_on_the_measured_rates(tmp_path):
    printed = run(
        EXAMPLES / "hougen_watson.py", data_file("hougen_watson.csv"), cwd=tmp_path
    ).stdout
    training, left_out = zip(
        *re.findall(r"is (\S+) in training and (\S+) left", printed), strict=True
    )
    assert training[:3] == ("0.2675", "0.2665", "0.2021")
    assert float(left_out[3]) < min(map(float, left_out[:3])) / 2


@pytest.fixture
def read_rates(tmp_path):
    read = runpy.run_path(EXAMPLES / "hougen_watson.py")["read"]

    def from_text(text):
        (tmp_path / "rates.csv").write_text(text, "utf-8")
        return read(tmp_path / "rates.csv").tolist()

    return from_text


@pytest.mark.parametrize("separator", ",;\t")
def test_hougen_watson_takes_each_separator(read_rates, separator):
    text = "\ufeffRate,x1,x2, x3,note\n4.5,1,2,3,a\n,,,,\n8,5,6,7,\n".replace(",", separator)
    assert read_rates(text) == [[1, 2, 3, 4.5], [5, 6, 7, 8]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3,4\n5,6,7,8\n9,9,9,9\n", "must name the columns x1, x2, x3, rate"),
        ("x1;x2;x3;rate\n1;2;3;4\n5;6,5;7;8\n", "x2 is '6,5' in row 2"),
        ("x1,x2,x3,rate\n1,2,3\n5,6,7,8\n", "rate is '' in row 1"),
        ("x1,x2,x3,rate\n0,1,2,3,4\n0,5,6,7,8\n", "Expected 4 fields in line 2"),
    ],
)
def test_hougen_watson_names_what_it_cannot_read(read_rates, text, message):
    with pytest.raises(ValueError, match=message):
        read_rates(text)


def test_the_optimisation_example_finds_the_least_value(tmp_path):
    printed = run(EXAMPLES / "bayesian_optimisation.py", cwd=tmp_path).stdout
    assert float(re.search(r"found is (\S+),", printed)[1]) < 0.42  # the least is 0.398


def test_the_dask_example_learns(tmp_path):
    printed = run(EXAMPLES / "dask_parquet.py", cwd=tmp_path).stdout
    assert float(re.search(r"R2 (\S+)", printed)[1]) > 0.993  # the noise allows 0.994


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    (tmp_path / "page.py").write_text("\n".join(blocks), "utf-8")
    assert run("-W", "error::UserWarning", "page.py", cwd=tmp_path).stderr == ""
