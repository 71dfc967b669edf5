"""The tables of docs/performance.md. Each function that is marked `@table` measures one."""
