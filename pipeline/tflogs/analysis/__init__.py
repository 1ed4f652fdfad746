"""Answers questions from the tables: rates, crashes, advisories, explanations and reports. It only reads."""
