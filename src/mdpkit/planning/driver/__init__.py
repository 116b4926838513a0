"""The driver asks the methods for candidates, hands each to the certificate, and keeps the closest bounds."""
