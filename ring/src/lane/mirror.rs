//! A lane's bytes as a stream, for a transport that mirrors them into another lane.
