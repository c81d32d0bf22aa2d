//go:build !linux

package service

func relaxTimers() {}
