"""Small real data sets as pandas objects indexed by time (credits: CREDITS.md). Simulators are submodules."""

from pathlib import Path

import pandas as pd


def _read(name: str, dated: bool) -> pd.DataFrame:
    path = Path(__file__).with_name(f"{name}.csv")
    return pd.read_csv(path, index_col=0, parse_dates=dated, encoding="utf-8").astype(float)


def sunspots() -> pd.Series:
    """Yearly sunspot number, 1700 to 2008."""
    return _read("sunspots", dated=False)["sunspots"]


def nile() -> pd.Series:
    """Yearly flow of the Nile at Aswan in 10⁸ m³, 1871 to 1970."""
    return _read("nile", dated=False)["flow"]


def el_nino() -> pd.Series:
    """Monthly sea surface temperature off Peru in °C, 1950 to 2010."""
    return _read("el_nino", dated=True)["temperature"]


def co2() -> pd.Series:
    """Weekly CO₂ at Mauna Loa in ppm, 1958 to 2001. Missing weeks are NaN."""
    return _read("co2", dated=True)["co2"]


def us_macro() -> pd.DataFrame:
    """Quarterly real_gdp (2005 dollars, 10⁹), tbill_rate, unemployment, inflation (%), 1959 to 2009."""
    return _read("us_macro", dated=True)


def exchange_rates() -> pd.DataFrame:
    """The daily price of one euro in USD, JPY, GBP, CHF, AUD and CAD, 1999 to 2024."""
    return _read("exchange_rates", dated=True)


def hare_lynx() -> pd.DataFrame:
    """Thousands of hare and lynx pelts a year, 1900 to 1920."""
    return _read("hare_lynx", dated=False)
