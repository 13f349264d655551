"""What the terminal shows of a result."""

from tacl_peft.runs.folder import RunFolder
from tacl_peft.views import summary as view


def summary(result, folder, verbose=False):
    """The screen of whichever run under `folder` gave this result."""
    runs = (RunFolder(path.parent) for path in sorted(folder.rglob("result.json")))
    return view.summary(next(run.path for run in runs if run.result() == result), result, verbose)
