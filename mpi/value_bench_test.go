package mpi_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/mpi"
)

type order struct {
	Customer, City string
	ID             int
	Price          float64
	Items          []int32
}

// BenchmarkValues sends to its own rank and receives, so that it times the CPU's work alone.
func BenchmarkValues(b *testing.B) {
	c, err := mpi.Init()
	require.NoError(b, err)
	small := order{"Ada Lovelace", "London", 1815, 36.5, []int32{1, 2, 3, 4}}
	benchmarkValue(b, c, "string", "hello", len("hello"))
	benchmarkValue(b, c, "struct", small, len(small.Customer)+len(small.City)+8+8+4*len(small.Items))
	benchmarkValue(b, c, "interfaces", []any{"mean", 2.5, []int{1, 2}}, len("mean")+8+16)
	benchmarkValue(b, c, "plain", latLon{1, 2}, 16)
	require.NoError(b, c.Close())
}

// benchmarkValue times v, and beside it as many bytes as v holds.
func benchmarkValue[T any](b *testing.B, c *mpi.Comm, name string, v T, size int) {
	run := func(form string, once func() (sent, received error)) {
		b.Run(name+"/"+form, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if sent, received := once(); sent != nil || received != nil {
					b.Fatal(sent, received)
				}
			}
		})
	}
	out, in := make([]byte, size), make([]byte, size)
	run("bytes", func() (error, error) { return mpi.Send(c, out, 0, 0), errOf(mpi.Recv(c, in, 0, 0)) })
	run("value", func() (error, error) { return mpi.SendValue(c, v, 0, 0), errOf3(mpi.RecvValue[T](c, 0, 0)) })
}
