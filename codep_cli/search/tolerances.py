"""Every tolerance of the search, with its reason."""

# Scores are compared and ordered to 12 decimals, so that rounding noise does not break ties.
SCORE_SCALE = 1e12

# Filters aim this far below a threshold. It covers that rounding and the scorers' own error.
SCORE_SLACK = 1e-11

# Between far series a similarity has few decimals, so it must also reach this near to a threshold,
# as a share of that.
SMALL_SCORE_SLACK = 1e-9

# Distances rank by −ln(distance), whose 12 decimals are their significant digits. This stands for
# a distance of 0, and its negative for one that overflows: no float has a logarithm so large.
TOP_MERIT = 800.0

# A side whose unit vectors sum to less than this has cancelled itself, and has no direction.
SHORTEST_SIDE = 1e-7

# A regression has no score if the other right members explain all but one part in this many of
# one: its weights would be a thousand times what they add up to, and rest on the last digits.
MOST_INFLATION = 1e6

# A sum under this share of its terms' magnitudes has lost its digits; the series are used instead.
LOST_DIGITS = 1e-3

# What a filter's own float32 arithmetic can lose, as a share of its terms, with 10 members a side.
SCAN_ROUNDING = 4e-6

# More than float32 can lose to underflow, in a sum of products of values scaled to within ±1.
UNDERFLOW = 1e-30
