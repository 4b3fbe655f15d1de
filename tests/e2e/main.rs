//! The binary, driven as a user would, against real servers and a fixture that misbehaves.

mod call;
mod cli;
mod config;
mod daemon;
mod discovery;
mod doctor;
mod editing;
mod exec;
mod http;
mod launchd;
mod logs;
mod real_servers;
mod sandbox;
mod secrets;
mod stdio;
mod trust;
