"""A study's result: a DataFrame that knows its figure."""

from typing import Any

import pandas

COLUMNS = ["model", "score", "mean", "mcse", "replicates", "converged"]


class _Figure(pandas.plotting.PlotAccessor):
    def __init__(self, table: "StudyTable") -> None:
        super().__init__(table)
        self._table = table

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if arguments or options or not set(COLUMNS) <= set(self._table):
            return super().__call__(*arguments, **options)
        return self.plot_scores()

    def plot_scores(self) -> Any:
        from jaxrj.plots.study import plot_study

        return plot_study(self._table, [name for name in self._table if name not in COLUMNS])


class StudyTable(pandas.DataFrame):
    """`plot()` with no arguments draws each score of each model against the settings, and does so for any
    selection of the rows. With arguments it is pandas' own."""

    @property
    def _constructor(self) -> type["StudyTable"]:
        return StudyTable

    @property
    def plot(self) -> _Figure:
        return _Figure(self)
