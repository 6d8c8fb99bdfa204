"""The manual's examples run as written, on tiny files and recipes, and its links lead somewhere."""

import functools
import re
import shlex
import shutil
import sys
from pathlib import Path

import click
import numpy as np
import pytest
from markdown_it import MarkdownIt

from stair import cli
from stair.building.labelling.votes import settle
from stair.catalogue import RECIPES
from stair.demo import generate
from stair.models.recipes import APPEARANCE, MOTION
from stair_core.parallel.world import World
from stair_core.video import write_video
from tests.support.commands import TINY, make_dataset, moving_square, stair
from tests.support.projects import clip_files, make_project

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# A pattern that is found in an example, and why such an example cannot run here.
NOT_RUN = {
    r"^stair .*--gpus \d": "needs GPUs",
    r"^stair watch .*(rtsp://| 0\b)": "needs a camera",
    r"^stair (\w+ zero-shot|dataset cut|census) ": "downloads models; their own tests run them",
    r"^stair dataset annotate": "serves until it is stopped; test_browser.py runs it",
    r"tests/simulated_gpu/": "runs the GPU tests",
    r"^srun ": "needs Slurm",
    r"^pip install ": "installs",
    r"^yt-dlp ": "needs the internet",
    r"experiments/\w+\.sh": "takes minutes; test_experiments.py runs the scripts",
    r"^tests/run.sh": "runs this",
    r"python -m benchmarks": "measures for minutes",
    r"jupyter notebook": "starts a server; test_notebooks.py runs the notebooks",
    r'load\("torchvision-alexnet"\)': "downloads",
}
# The folders of labelled videos, the folders of clips and the clips that examples take for granted.
DATASETS = ["DATA", "my-videos"]
CLIPS = ["clip.mp4", "clip.mov", "afternoon.mp4", "videos/a.mp4", "more-clips/b.mp4"]
FRAMES = np.array(list(moving_square((0, 2), seed=0)))

STAIR_COMMAND = re.compile(rf"\bstair ((?:{'|'.join(cli.stair.list_commands(click.Context(cli.stair)))})\b.*)")


def tokens(page):
    blocks = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in block.children or [block]]


def examples(page):
    """Each Python block and each line of shell, in the page's order, with its language."""
    for block in tokens(page):
        if block.type == "fence" and block.info == "python":
            yield "python", block.content
        elif block.type in ("fence", "code_block"):
            for line in map(str.strip, block.content.replace("\\\n", " ").splitlines()):
                if STAIR_COMMAND.match(line) or (block.info in ("sh", "bash") and line and not line.startswith("#")):
                    yield "sh", line


def is_excused(example):
    return any(re.search(pattern, example) for pattern in NOT_RUN)


def command_of(words):
    """The command that the first words name, and the rest of them."""
    command = cli.stair
    while isinstance(command, click.Group) and words:
        command, words = command.get_command(click.Context(command), words[0]), words[1:]
    return command, words


@pytest.fixture(scope="module")
def tiny_recipes():
    """Every recipe keeps its name and its code, and needs neither a second nor a download."""
    brief = {"epochs": 1, "min_steps": 0, "short_side": 32, "pretrained": None, "train_trunk": True}
    with pytest.MonkeyPatch.context() as patch:
        for small, settings in TINY.items():
            for name in (small, small.removesuffix("-small")):
                clip = {"frames": 30, "frame_step": 10} if "resnet3d" in name else {}  # the report looks for 30
                patch.setitem(RECIPES, name, RECIPES[small].changed(settings | brief | clip | {"name": name}))
        appearance = APPEARANCE.changed(brief | {"size": 32, "depth": 10})
        patch.setattr("stair.training.finetune._appearance_preset", lambda *_: appearance)
        patch.setattr("stair.training.finetune.MOTION", MOTION.changed(brief | {"frames": 4}))
        patch.setattr("stair.demo.paper.generate", functools.partial(generate, train_per_class=2, val_per_class=1))
        patch.setattr("pooch.retrieve", lambda url, *_, **__: pytest.fail(f"an example would download {url}"))
        patch.setattr(World, "loader_workers", 0)
        yield


@pytest.fixture(scope="module")
def home(tiny_recipes, tmp_path_factory):
    """The working folder of a user who has some videos, has run the demo, and has trained a 3D ResNet."""
    folder = tmp_path_factory.mktemp("home")
    for name in DATASETS:
        make_dataset(folder / name, train=3, val=1)
    for name in CLIPS:
        write_video(folder / name, FRAMES, fps=1)
    (folder / "true.csv").write_text("video,start,end,label\nafternoon.mp4,0,3,x\n")
    with make_project(folder / "my-project", ["drinking", "reading", "waving"], sources=4, clips=3) as project:
        for clip, file in clip_files(project).items():
            write_video(file, moving_square((0, 2), clip), 10)
            with project.transaction() as database:
                settle(database, clip, clip % 3 + 1)
    stair("demo", "--out", folder / "runs/demo")
    shutil.copytree(folder / "runs/demo/resnet3d-30", folder / "runs/resnet3d")
    return folder


@every_page
def test_every_example_runs_or_has_an_excuse(page, home, tmp_path, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(home, tmp_path / "home"))
    monkeypatch.setattr("sys.path", list(sys.path))
    names = {"frames": FRAMES, "camera_frames": iter(FRAMES)}
    for language, example in examples(page):
        if is_excused(example):
            continue
        if language == "python" and (file := re.match(r"# (\w+\.py)\n", example)):
            Path(file[1]).write_text(example, encoding="utf-8")
            request.addfinalizer(functools.partial(sys.modules.pop, Path(file[1]).stem, None))
            continue
        if language == "python":
            exec(compile(example, page.name, "exec"), names)
            continue
        program, *arguments = shlex.split(example, comments=True)
        assert program == "stair", f"{example!r} is neither run nor in NOT_RUN"
        if arguments[0] == "train" and (home / (out := arguments[arguments.index("--out") + 1])).exists():
            shutil.rmtree(out)  # this page makes the run that others take for granted
        stair(*arguments)


@every_page
def test_the_excused_examples_at_least_parse(page):
    for language, example in examples(page):
        if language == "python":
            compile(example, page.name, "exec")
        elif found := STAIR_COMMAND.search(example.partition("#")[0]):
            command, arguments = command_of(shlex.split(found[1]))
            values, extra, _ = command.make_parser(click.Context(command)).parse_args(arguments)
            assert not extra, example
            for parameter in command.params:
                given = isinstance(values.get(parameter.name), str | tuple | list)
                assert given or not parameter.required, f"{example!r} lacks {parameter.name}"
                if given and isinstance(parameter.type, click.Choice):
                    parameter.type_cast_value(click.Context(command), values[parameter.name])
        for script in re.findall(r"\b(?:experiments|tests)/\w+\.sh", example):
            assert (ROOT / script).exists(), example
        for module in re.findall(r"python -m (benchmarks\.\w+)", example):
            assert (ROOT / f"{module.replace('.', '/')}.py").exists(), example


@every_page
def test_options_in_the_prose_exist(page):
    for span in tokens(page):
        if span.type == "code_inline" and (found := STAIR_COMMAND.match(span.content)):
            options = {name for parameter in command_of(found[1].split())[0].params for name in parameter.opts}
            assert set(re.findall(r"--[\w-]+", span.content)) <= options | {"--help"}, span.content


def test_every_excuse_is_needed():
    texts = [example for page in PAGES for _, example in examples(page)]
    assert [pattern for pattern in NOT_RUN if not any(re.search(pattern, text) for text in texts)] == []


@every_page
def test_relative_links_resolve(page):
    for token in tokens(page):
        link = token.attrs.get("href") or token.attrs.get("src")
        if link and ":" not in link:
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], link
