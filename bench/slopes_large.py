"""Ethanol's forces from 1,000 geometries. sGDML takes minutes, and its matrix 5.8 GB."""

from report import table
from slopes import against_sgdml


def main() -> None:
    header = ["", "sGDML", "kernridge", "speed-up", "its errors", "ours"]
    table("ethanol at full size", header, against_sgdml(1000))
