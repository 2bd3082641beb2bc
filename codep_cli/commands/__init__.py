"""The command line: one thin module per subcommand, and the flags that they share."""
