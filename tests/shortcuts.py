"""What most tests leave out of a run, since it is over half of a tiny run's time."""


def take_shortcuts(patch):
    """Draw few resamples, and leave out TF-IDF, the learning curve, drawing and syncing."""
    patch.setattr("tacl_peft.experiment.verdict.RESAMPLES", 100)
    patch.setattr("tacl_peft.experiment.main.run_extras", lambda *_: (None, []))
    patch.setattr("matplotlib.figure.Figure.savefig", lambda _, svg, **__: svg.write("<svg/>"))
    patch.setattr("os.fsync", lambda _: None)
