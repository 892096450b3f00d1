package pmi

import (
	"errors"
	"io"
	"slices"
	"strings"
)

// batchSize keeps requests and replies within a socket's buffers, so that neither side waits to write.
const batchSize = 64

// Prefetch fetches keys in few round trips, and keeps each value for one Get. It does nothing
// under another launcher, which may not take a request before it has answered the last.
// A key that it cannot fetch is left for Get to fail on.
func (c *Client) Prefetch(keys []string) {
	if !strings.HasPrefix(c.job, jobPrefix) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for batch := range slices.Chunk(keys, batchSize) {
		var requests strings.Builder
		for _, key := range batch {
			if checkKey(key) != nil {
				return
			}
			requests.WriteString("cmd=get kvsname=" + c.job + " key=" + key + "\n")
		}
		if _, err := io.WriteString(c.conn, requests.String()); err != nil {
			return
		}
		for _, key := range batch {
			if reply, err := c.readReply("get", "get_result"); err == nil {
				c.prefetched[key] = reply["value"]
			} else if !errors.Is(err, errRefused) {
				return
			}
		}
	}
}

func (c *Client) takePrefetched(key string) (value string, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, ok = c.prefetched[key]
	delete(c.prefetched, key)
	return value, ok
}
