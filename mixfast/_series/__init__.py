"""Forecasting a series: the forecaster, and backtests of it."""
