"""Release assignments and grade them. Students' notebooks use only `checking`."""
