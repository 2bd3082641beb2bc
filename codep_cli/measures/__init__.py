"""The measures of dependence between two series: their table, and the code that scores them."""
