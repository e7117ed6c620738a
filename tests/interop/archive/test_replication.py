"""Replication between stock and Longeron, live merge included. See java/Replication.java."""

from interop.archive.servers import run_scenarios


def test_from_stock_to_longeron(serve_ours, serve_stock):
    run_scenarios(serve_ours(), "Replication", source=serve_stock())


def test_from_longeron_to_stock(serve_ours, serve_stock):
    run_scenarios(serve_stock(), "Replication", source=serve_ours())
