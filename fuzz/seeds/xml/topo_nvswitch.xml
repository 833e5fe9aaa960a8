<!-- DEVICE=mlx5_0 NCCL_CROSS_NIC=2 NCCL_PXN_DISABLE=0 -->
<system version="1"><cpu numaid="0" arch="x86_64" vendor="AuthenticAMD">
<pci busid="0:1:0.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
<pci busid="0:2:0.0" class="0x03"><gpu dev="0" sm="90" rank="0" gdr="1"><nvlink target="f:f:f.f" count="4" tclass="0x068000"/></gpu></pci>
<pci busid="0:3:0.0" class="0x02"><nic><net name="mlx5_0" dev="0" speed="400000" port="1" guid="0x1" gdr="1" latency="1"/></nic></pci>
</pci></cpu><cpu numaid="1" arch="x86_64" vendor="AuthenticAMD">
<pci busid="0:4:0.0" class="0x03"><gpu dev="1" sm="90" rank="1" gdr="1"><nvlink target="f:f:f.f" count="4" tclass="0x068000"/></gpu></pci>
<pci busid="0:5:0.0" class="0x02"><nic><net name="mlx5_1" dev="1" speed="400000" port="1" guid="0x2" gdr="1"/></nic></pci>
</cpu></system>
