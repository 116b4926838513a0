"""The files of the model checkers Storm and PRISM."""
