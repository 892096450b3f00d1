// Package syslimit tells which limit of the system a call has run into, and how to raise it.
package syslimit
