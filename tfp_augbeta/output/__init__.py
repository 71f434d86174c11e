"""This folder draws the plots and writes the report."""
