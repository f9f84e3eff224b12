"""Judges what a role may do, by the policies that local AWS's stacks made."""
