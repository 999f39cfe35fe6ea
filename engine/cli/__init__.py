"""The `mcstudy` command."""
