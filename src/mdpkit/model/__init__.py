"""The model: its sparse layout, labels, validation and builders."""
