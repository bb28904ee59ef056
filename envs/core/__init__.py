"""The batched simulation of a task, and the code that every interface shares."""
