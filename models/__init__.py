"""Learners, metrics and simulation. Frames in, frames out."""
