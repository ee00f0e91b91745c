"""Runs a call in microbatches and through pipeline stages. A plan without stages is a pipeline of one."""
