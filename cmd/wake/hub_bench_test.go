package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"github.com/wakespec/wakespec/reference/client"
)

func metricOf(g Gomega, c *client.Client, name string) float64 {
	req, _ := http.NewRequest(http.MethodGet, c.URL()+"/metrics", nil)
	req.Header.Set("Authorization", "Bearer "+hubOperatorToken)
	resp, err := http.DefaultClient.Do(req)
	g.Expect(err).NotTo(HaveOccurred())
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(text)
	g.Expect(match).NotTo(BeNil(), name)
	value, err := strconv.ParseFloat(string(match[1]), 64)
	g.Expect(err).NotTo(HaveOccurred())
	return value
}

// repeatOver calls do n times, over 64 connections.
func repeatOver(c *client.Client, n int, do func() error) error {
	c.Transport = &http.Transport{MaxIdleConnsPerHost: 64}
	var group errgroup.Group
	group.SetLimit(64)
	for range n {
		group.Go(do)
	}
	return group.Wait()
}

// BenchmarkHeldWaits reports the resident memory of a hub that holds a wait on each of 10,000 subscriptions.
func BenchmarkHeldWaits(b *testing.B) {
	const waits = 10_000
	for name, db := range map[string]string{"memory": "memory", "sqlite": filepath.Join(b.TempDir(), "hub.db")} {
		b.Run(name, func(b *testing.B) {
			g := NewWithT(b)
			_, c := startHubOn(b, db)
			g.Expect(repeatOver(c, waits, func() error {
				sub, err := c.Subscribe(b.Context(), client.NewSubscription{Filter: client.Filter{Types: []string{time.Now().String()}}})
				if err != nil {
					return err
				}
				conn, err := net.Dial("tcp", strings.TrimPrefix(c.URL(), "http://"))
				if err == nil {
					b.Cleanup(func() { conn.Close() })
					_, err = fmt.Fprintf(conn, "GET /subscriptions/%s/wait?timeout=120 HTTP/1.1\r\nHost: hub\r\nAuthorization: Bearer %s\r\n\r\n", sub.ID, sub.Token)
				}
				return err
			})).To(Succeed())
			g.Eventually(metricOf, patience).WithArguments(c, "wake_held_waits").Should(BeEquivalentTo(waits))
			for b.Loop() {
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(metricOf(g, c, "process_resident_memory_bytes")/(1<<20), "MiB")
		})
	}
}

// BenchmarkStartWithAMillionEvents times the start after a kill, and reports resident memory after filling the log and after reading it all.
func BenchmarkStartWithAMillionEvents(b *testing.B) {
	g, file := NewWithT(b), filepath.Join(b.TempDir(), "hub.db")
	hub, c := startHubOn(b, file)
	event := client.Event{Type: "bench", Data: fmt.Appendf(nil, `"%275s"`, "")}
	g.Expect(repeatOver(c, 1_000_000, func() error { _, err := c.Emit(b.Context(), event); return err })).To(Succeed())
	filled := metricOf(g, c, "process_resident_memory_bytes")
	for b.Loop() {
		hub.Kill()
		hub, c = startHubOn(b, file)
	}
	never := client.Filter{Where: []client.Predicate{{Path: "/data", Op: "eq", Value: []byte("0")}}}
	g.Expect(c.Subscribe(b.Context(), client.NewSubscription{Filter: never, From: "start"})).To(HaveField("Pending", 0))
	b.ReportMetric(filled/(1<<20), "MiB-filled")
	b.ReportMetric(metricOf(g, c, "process_resident_memory_bytes")/(1<<20), "MiB-read")
}
