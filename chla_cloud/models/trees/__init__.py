"""Kernels that evaluate boosted trees and forests."""
