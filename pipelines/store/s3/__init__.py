"""`out` on S3. A process works on a local copy, which it updates when it takes a lock and commits when it lets go.

Files are objects under keys that are never reused. A campaign's index says which objects make up its folder, and one
small object, the head, names each campaign's index and each lock's holder. A commit is a conditional write of the head,
so it happens whole or not at all, and never for a process that has lost a lock.
"""
