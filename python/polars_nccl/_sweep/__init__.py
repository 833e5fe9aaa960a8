"""Sweeps: experiments that launch one command under several variants of settings and topology."""
