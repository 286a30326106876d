"""From a table to a conclusion: repeated splits, a rate search in each, and paired verdicts."""

from scalefx.studies.driver import compare
from scalefx.studies.replay import Predictor
from scalefx.studies.results import Result
from scalefx.studies.study import Study

__all__ = ["Predictor", "Result", "Study", "compare"]
