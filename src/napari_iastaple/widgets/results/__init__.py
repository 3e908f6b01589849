"""The Results step: scores, the report and the exports."""
