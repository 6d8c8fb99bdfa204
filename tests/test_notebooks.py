from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
# How many figures and tables each shows.
NOTEBOOKS = {"learning_curves": (3, 0), "published_against_measured": (1, 6), "flow": (1, 0), "error_analysis": (1, 5)}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_stored_without_outputs_and_runs(path, demo_runs, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    monkeypatch.setenv("RUNS", str(demo_runs))
    NotebookClient(notebook, resources={"metadata": {"path": FOLDER}}).execute()
    kinds = [kind for cell in notebook.cells for output in cell.get("outputs", ()) for kind in output.get("data", ())]
    assert (kinds.count("image/png"), kinds.count("text/markdown")) == NOTEBOOKS[path.stem]
