"""The general changepoint model: a structural time series (Harvey 1989) whose parts may jump."""
