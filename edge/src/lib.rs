//! Seawall at the edge.
