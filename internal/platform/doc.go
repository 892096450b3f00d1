// Package platform says which calls of the system this build uses.
package platform
