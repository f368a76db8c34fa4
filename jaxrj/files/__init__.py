"""Series and columns from files as people save them."""

from jaxrj.files.series import Series, read_columns, read_groups, read_series

__all__ = ["Series", "read_columns", "read_groups", "read_series"]
