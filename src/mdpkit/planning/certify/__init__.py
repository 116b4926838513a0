"""The trusted core, which turns candidates into bounds, rounding included. It imports nothing from the methods.

Whatever values and policy it is handed, the bounds that it returns are true. For a bad candidate they are wide.
"""
