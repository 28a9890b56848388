"""Whole networks in the Stream API, and a program that classifies a photo with them."""
