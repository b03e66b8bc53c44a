"""Explanations of a trained model: which nodes, edges and features its prediction rests on."""
