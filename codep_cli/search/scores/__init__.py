"""The measures of the search. Each gives an exact score, bounds, and its fast path."""
