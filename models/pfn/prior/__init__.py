"""Synthetic tables to pretrain on."""
